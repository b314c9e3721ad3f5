# Gives the server one GPU. The machine needs NVIDIA's driver and container toolkit.
services:
  hearth:
    environment:
      HEARTHD_DEVICE: cuda
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: 1, capabilities: [gpu]}]

apiVersion: v2
name: hearth
description: Homomorphic computation over gRPC, with one replica for each GPU.
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"

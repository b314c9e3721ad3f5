//! Generates the messages and services. `protox` stands in for `protoc`.

use std::path::PathBuf;

use prost::Message;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=hearth");
    let descriptors = protox::compile(["hearth/v1/hearth.proto"], ["."])?;
    let folder = PathBuf::from(std::env::var("OUT_DIR")?);
    std::fs::write(folder.join("descriptors.bin"), descriptors.encode_to_vec())?;
    tonic_prost_build::configure()
        .bytes(".")
        // Nearly every object is a vector, and a reply may have thousands.
        .boxed(".hearth.v1.Object.registration")
        .boxed(".hearth.v1.Object.bundle")
        .codec_path("crate::codec::Codec")
        .compile_fds(descriptors)?;
    Ok(())
}

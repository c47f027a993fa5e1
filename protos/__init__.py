"""The .proto files, as data of the package. `hal-client protos` writes them out."""

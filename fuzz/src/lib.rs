//! The input formats that the fuzz targets share with the program that writes their seeds.

pub mod bases;
pub mod decoders;
pub mod edit;
pub mod exports;
pub mod script;

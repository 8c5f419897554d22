//! The options of the commands that deal with what a run changed.

use std::path::PathBuf;

use clap::Args;

#[derive(Args)]
pub struct Selection {
    /// A run as `runs` lists it, or a draft's name [default: the last run]
    #[arg(long, value_name = "ID")]
    pub run: Option<String>,
    /// Only these files and folders
    #[arg(value_name = "PATH")]
    pub paths: Vec<PathBuf>,
}

#[derive(Args)]
pub struct DiffOptions {
    #[command(flatten)]
    pub selection: Selection,
    /// Only count the lines, for each file
    #[arg(long)]
    pub stat: bool,
}

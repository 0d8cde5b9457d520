use std::fs::File;
use std::io::Write;
use std::path::{self, PathBuf};

use bytesize::ByteSize;
use miette::{IntoDiagnostic, WrapErr, ensure};
use reqwest::Method;
use tempfile::NamedTempFile;

use super::api::Administrator;
use super::printer::print_line;

/// Copy a running broker's resources and stored messages into a file.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  topicmesh backup monday.tar")]
pub struct Backup {
    /// The tar file to write. It must not exist yet.
    file: PathBuf,
    #[command(flatten)]
    administrator: Administrator,
}

impl Backup {
    pub async fn run(self) -> miette::Result<()> {
        let name = self.file.display();
        ensure!(
            !self.file.exists(),
            help = "choose another name, or delete that file first",
            "{name} already exists"
        );
        let failed = || format!("cannot back up to {name}");
        let bytes = self.download().await.wrap_err_with(failed)?;
        print_line(format_args!("wrote {} to {name}", ByteSize(bytes)))
    }

    /// The file gets its name only when it is whole and on disk.
    async fn download(&self) -> miette::Result<u64> {
        let path = path::absolute(&self.file).into_diagnostic()?;
        let directory = path.parent().unwrap_or(&path);
        let mut partial = NamedTempFile::with_suffix_in(".partial", directory).into_diagnostic()?;
        let api = self.administrator.api()?;
        let mut response = api.send(api.request(Method::GET, &["backup"])).await?;
        let (mut bytes, broken) = (0, "the broker stopped sending; its log may say why");
        while let Some(chunk) = response.chunk().await.into_diagnostic().wrap_err(broken)? {
            partial.write_all(&chunk).into_diagnostic()?;
            bytes += chunk.len() as u64;
        }
        partial.as_file().sync_all().into_diagnostic()?;
        partial.persist_noclobber(&path).into_diagnostic()?;
        let synced = File::open(directory).and_then(|directory| directory.sync_all());
        synced.into_diagnostic().map(|()| bytes)
    }
}

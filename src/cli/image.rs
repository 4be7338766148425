//! `helm-operator image`: builds the operator's image with no container engine.

use std::path::PathBuf;
use std::process::ExitCode;

use anstream::{eprintln, println};
use jiff::Timestamp;

use super::{Failure, Outcome, runtime};
use crate::image::{self, Base, Image, Layer, ProjectFiles, Reference};
use crate::repository::{Access, ImageRepository, Purpose};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("destination").required(true))]
pub struct Args {
    /// The image that holds the runtime
    #[arg(long, value_name = "REF")]
    base: String,
    /// Push the image under this name, and print the name with its digest
    #[arg(long, value_name = "REF", group = "destination")]
    push: Option<String>,
    /// Write the image into this folder as an OCI image layout, and print its digest
    #[arg(long, value_name = "DIR", group = "destination")]
    output: Option<PathBuf>,
    #[arg(long, value_name = "FILE", default_value = "watches.yaml")]
    watches_file: PathBuf,
    /// The image's date, in seconds since 1970 [default: that of the base]
    #[arg(long, value_name = "SECONDS", env = "SOURCE_DATE_EPOCH")]
    created: Option<String>,
    /// Certificates to trust beside the system's
    #[arg(long, value_name = "FILE")]
    ca_file: Option<PathBuf>,
    /// A registry on another machine that has no TLS, such as registry.example.com:5000
    #[arg(long, value_name = "HOST")]
    plain_http: Vec<String>,
}

pub fn run(args: &Args) -> Outcome {
    runtime::block_on(|| build(args))??;
    Ok(ExitCode::SUCCESS)
}

async fn build(args: &Args) -> Result<(), Failure> {
    let base_name: Reference = args.base.parse().map_err(|error| format!("--base: {error}"))?;
    let name = args.push.as_deref().map(str::parse::<Reference>).transpose();
    let name = name.map_err(|error| format!("--push: {error}"))?;
    if name.as_ref().is_some_and(|name| name.digest.is_some()) {
        return Err("--push: give a tag without a digest, which follows from the image's content".into());
    }
    let created = args.created()?;

    let project = ProjectFiles::read(&args.watches_file, args.output.as_deref())?;
    let source = args.repository(&base_name, Purpose::Command)?;
    let base = Base::pull(&source, &base_name).await?;
    for warning in project.warnings.iter().chain(&base.warnings) {
        eprintln!("Warning: {warning}");
    }
    eprintln!("Adding {} files to {base_name}, for {}.", project.files.len(), base.platform_names().join(", "));
    let image = Image::new(&base, &Layer::new(&project.files)?, created);

    if let Some(name) = name {
        image::push(&image, &source, &args.repository(&name, Purpose::Push)?, &name.tag).await?;
        println!("{name}@{}", image.digest());
    }
    if let Some(folder) = &args.output {
        image::write_layout(&image, &source, folder).await?;
        println!("{}", image.digest());
    }
    Ok(())
}

impl Args {
    /// A CI job often sets the variable to nothing.
    fn created(&self) -> Result<Option<Timestamp>, Failure> {
        let Some(text) = self.created.as_deref().filter(|text| !text.is_empty()) else { return Ok(None) };
        let seconds: u32 = text.parse().map_err(|_| "--created or SOURCE_DATE_EPOCH must be seconds since 1970")?;
        Ok(Some(Timestamp::from_second(seconds.into())?))
    }

    fn repository(&self, image: &Reference, purpose: Purpose) -> Result<ImageRepository, Failure> {
        let access = Access::for_images(self.ca_file.clone(), self.plain_http.contains(&image.host))?;
        Ok(ImageRepository::new(&image.host, &image.name, access, purpose)?)
    }
}

//! `--param NAME=VALUE`, for every command that starts runs.

use crate::record::{ParamValue, Params};
use crate::refusal::{Code, Result};
use crate::text;

#[derive(clap::Args)]
pub struct ParamFlags {
    /// A value for a parameter that the registry declares. Repeat it for more
    #[arg(long = "param", value_name = "NAME=VALUE")]
    params: Vec<String>,
}

impl ParamFlags {
    pub fn given(&self) -> Result<Option<Params>> {
        let mut params = Params::default();
        for written in &self.params {
            let refuse =
                |cause| Code::InvalidArgument.because(format!("--param {}: {cause}", text::head(written, 100)));
            let (name, text) = written.split_once('=').ok_or_else(|| refuse("write NAME=VALUE, such as vcc=3.3."))?;
            if params.insert(name.to_owned(), ParamValue::Unparsed { text: text.to_owned() }).is_some() {
                return Err(refuse("that parameter is given twice. A run has one value for each."));
            }
        }
        Ok((!params.is_empty()).then_some(params))
    }
}

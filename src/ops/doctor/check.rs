use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum CheckStatus {
    Ok,
    /// A fact that is neither good nor bad, or that could not be checked.
    Note,
    Warning,
    /// The stack will not run.
    Problem,
}

#[derive(Clone, Debug, Serialize)]
pub struct Check {
    pub topic: &'static str,
    pub verdict: CheckStatus,
    pub text: String,
    pub help: Option<String>,
}

impl CheckStatus {
    pub(super) fn on(self, topic: &'static str, text: impl Into<String>) -> Check {
        Check { topic, verdict: self, text: text.into(), help: None }
    }
}

impl Check {
    pub(super) fn help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }
}

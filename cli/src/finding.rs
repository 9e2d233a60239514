//! One line of the report of `coxa doctor`.

use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Ok,
    /// Programs run, with a limit.
    Note,
    Problem,
}

/// One thing that was looked at.
#[derive(Debug, Serialize)]
pub struct Finding {
    pub verdict: Verdict,
    pub text: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fix: Option<String>,
}

impl Finding {
    pub fn ok(text: impl Into<String>) -> Self {
        Self {
            verdict: Verdict::Ok,
            text: text.into(),
            fix: None,
        }
    }

    pub fn note(text: impl Into<String>) -> Self {
        Self {
            verdict: Verdict::Note,
            ..Self::ok(text)
        }
    }

    pub fn problem(text: impl Into<String>) -> Self {
        Self {
            verdict: Verdict::Problem,
            ..Self::ok(text)
        }
    }

    pub fn fix(self, fix: impl Into<String>) -> Self {
        Self {
            fix: Some(fix.into()),
            ..self
        }
    }
}

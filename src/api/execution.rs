//! The reply about an execution id, whatever it names.

use serde::Serialize;

use super::campaigns::CampaignReply;
use super::cases::CaseReply;
use super::cause::{CauseFindings, FixFindings, InquiryReply};
use super::plans::PlanReply;
use super::questions::OpenQuestion;
use super::runs::{RunReply, RunningReply};
use crate::record::{ExecutionId, Outcome, Status};
use crate::requirements::PlanOutcome;

/// What an execution id stands for, as far as it has come.
#[derive(Debug, Serialize)]
#[serde(untagged)]
pub enum Execution {
    Ended(Box<RunReply>),
    Unfinished(Box<RunningReply>),
    Case(Box<CaseReply>),
    Campaign(Box<CampaignReply>),
    Plan(Box<PlanReply>),
    Cause(Box<InquiryReply<CauseFindings>>),
    Fix(Box<InquiryReply<FixFindings>>),
}

impl Execution {
    pub fn id(&self) -> &ExecutionId {
        match self {
            Self::Ended(run) => &run.head.execution_id,
            Self::Unfinished(run) => &run.execution_id,
            Self::Case(case) => &case.run.head.execution_id,
            Self::Campaign(campaign) => &campaign.execution_id,
            Self::Plan(plan) => &plan.execution_id,
            Self::Cause(reply) => &reply.execution_id,
            Self::Fix(reply) => &reply.execution_id,
        }
    }

    pub fn unsafe_equipment(&self) -> &[String] {
        match self {
            Self::Ended(run) => &run.head.unsafe_equipment,
            Self::Unfinished(_) => &[],
            Self::Case(case) => &case.run.head.unsafe_equipment,
            Self::Campaign(campaign) => &campaign.unsafe_equipment,
            Self::Plan(plan) => &plan.unsafe_equipment,
            Self::Cause(reply) => &reply.unsafe_equipment,
            Self::Fix(reply) => &reply.unsafe_equipment,
        }
    }

    pub fn status(&self) -> Status {
        match self {
            Self::Ended(run) => run.head.status,
            Self::Unfinished(run) => run.status,
            Self::Case(case) => case.run.head.status,
            Self::Campaign(campaign) => campaign.status,
            Self::Plan(plan) => plan.status,
            Self::Cause(reply) => reply.status,
            Self::Fix(reply) => reply.status,
        }
    }

    pub fn outcome(&self) -> Option<Outcome> {
        match self {
            Self::Ended(run) => Some(run.head.outcome),
            Self::Unfinished(run) => Some(run.outcome),
            Self::Case(case) => Some(case.run.head.outcome),
            Self::Campaign(_) => None,
            Self::Plan(plan) => match plan.outcome {
                PlanOutcome::Plain(outcome) => Some(outcome),
                PlanOutcome::Waived | PlanOutcome::MixedEvidence => None,
            },
            Self::Cause(reply) => reply.outcome,
            Self::Fix(reply) => reply.outcome,
        }
    }

    pub fn question(&self) -> Option<OpenQuestion> {
        match self {
            Self::Unfinished(run) => run.open_question(),
            Self::Campaign(campaign) => campaign.question.clone(),
            Self::Plan(plan) => plan.question.clone(),
            Self::Cause(reply) => reply.question.clone(),
            Self::Fix(reply) => reply.question.clone(),
            _ => None,
        }
    }

    /// What it is doing now.
    pub fn activity(&self) -> Option<String> {
        match self {
            Self::Unfinished(run) => run.progress().in_words(),
            Self::Campaign(campaign) => campaign.activity.clone(),
            Self::Plan(plan) => plan.activity.clone(),
            Self::Cause(reply) => reply.activity.clone(),
            Self::Fix(reply) => reply.activity.clone(),
            Self::Ended(_) | Self::Case(_) => None,
        }
    }
}

//! One fold over the model for each question.

pub mod profile;

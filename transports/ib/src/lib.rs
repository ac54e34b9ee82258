//! The transports over InfiniBand and RoCE.

pub mod fabric;
pub mod seam;
pub mod settings;
mod topology;
pub mod verbs;

mod crowds;
mod saving;
#[cfg(target_arch = "x86_64")]
mod zoo;

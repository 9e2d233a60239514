//! `libcoxa_audit.so`. All its code is that of `coxa-auditor`, which `build.rs` links in.

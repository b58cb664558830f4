//! Users' files.

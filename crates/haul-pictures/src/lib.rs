//! Checks, resizes and encodes pictures for haul.

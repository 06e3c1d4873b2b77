"""Records, tag schemes and errors. Only the standard library is used here."""

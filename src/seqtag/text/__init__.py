"""Raw text to tokens and sentences, with offsets."""

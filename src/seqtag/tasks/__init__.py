"""One object per task: its read options, tokenization, scoring and output."""

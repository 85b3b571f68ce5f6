"""Running a user's function: its arguments, context, providers, questions and result."""

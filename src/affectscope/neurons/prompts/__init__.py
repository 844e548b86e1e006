"""The paper's task: a tuned soft prompt for each concept."""

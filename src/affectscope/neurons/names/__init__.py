"""The task with nothing tuned: the model names the concept after a template."""

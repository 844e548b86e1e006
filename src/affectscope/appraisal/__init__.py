"""The appraisal study of Campero et al."""

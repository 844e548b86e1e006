"""Study files, and the kinds of study that they can describe."""

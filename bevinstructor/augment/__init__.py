"""Training data for followers: new routes, and the files that followers load."""

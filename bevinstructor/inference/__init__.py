"""From a saved model and routes to instructions and their scores."""

"""From images to a classifier: read a sample, and find the classes or be taught them."""

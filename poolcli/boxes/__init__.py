"""Box files: their coordinates, labels and the images that they belong to."""

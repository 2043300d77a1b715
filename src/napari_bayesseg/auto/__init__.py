"""What the default method adds to the papers for real microscope images."""

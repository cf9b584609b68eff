"""Methods that work on a movie's factors: independent components, epochs, alignment, completion."""

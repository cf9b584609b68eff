"""Methods on the factors of a finished movie: sources, epochs, alignment and completion."""

"""`python -m benchmarks` runs the engine beside its peers."""

from benchmarks.peers import main

if __name__ == "__main__":
    main()

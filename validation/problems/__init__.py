"""One module for each topic. Whatever is marked `@problem` in them is found and run."""

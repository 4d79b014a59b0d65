"""What we know about files and their copies: looking at them, recording that, and repairing what is wrong."""

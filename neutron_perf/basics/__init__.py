"""Small pieces that every feature uses: errors, words, times and paths."""

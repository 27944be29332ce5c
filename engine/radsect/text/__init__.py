"""A report's text to passages: lines, sentences, headings and labels."""

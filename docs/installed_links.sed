# Code has no links, though a C++ lambda looks like one.
/^ *```/,/^ *```/b
# Only the documents are installed beside one another, so a link to any other file becomes its text.
s,\]\((https?:|#|(docs/)?[a-z-]+\.(md|svg)[#)]),]{kept}(\1,g
s,\[([^][]*)\]\([^ )]*\),\1,g
s,\]\{kept\},],g

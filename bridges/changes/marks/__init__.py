"""The labels of information flow on files, and on the homes of commands.

A file has the labels of the conversation that wrote it. An append, a patch and a move keep the old ones too, and an
undo brings back those of the earlier bytes. Any other file is the operator's, and so `private`. A folder that a grant
names has no label. After a crash, what a command may have written has its labels and is `private` as well.

A conversation gains the labels of:

- a file that it reads, hashes, patches, attaches, names as a post's source, or is briefed with as a manifest;
- the entries of a folder that it lists;
- all beneath a folder that it searches or walks, matched or not;
- all its granted folders and its home when it runs a command or a recipe, and what others write there meanwhile.
"""

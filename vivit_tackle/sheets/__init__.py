"""Tables as people save them: labels, ranked lists and files of predictions."""

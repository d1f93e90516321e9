"""What turns a clip into logits: each kind of classifier, and the model that a user loads."""

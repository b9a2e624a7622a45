"""The intermediate representation: kernel calls over views, whose sizes are symbols."""

"""The task `parse`, from raw text to dependency trees. `task` joins the parts, of which each has a module."""

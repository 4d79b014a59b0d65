"""The actions and the failure policy that ship with parcelflow."""

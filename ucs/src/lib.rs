//! Services shared by every layer of rucx.

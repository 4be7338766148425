//! Gives each variable of a template a slot, so that running it needs no search by name.

/// The variables that the parser can see.
pub(super) struct Scope<'a> {
    /// Innermost last. A name with no slot is one that Go's parser accepts although it has no value at run time:
    /// the `$x` of `$x := $x`, or in an `else`, a variable of the branch before.
    names: Vec<(&'a [u8], Option<u32>)>,
    slots: u32,
}

impl<'a> Scope<'a> {
    pub fn new() -> Scope<'a> {
        Scope { names: vec![(b"$", Some(0))], slots: 1 }
    }

    pub fn slots(&self) -> usize {
        self.slots as usize
    }

    /// A mark for [`Scope::forget`] and [`Scope::unbind`].
    pub fn len(&self) -> usize {
        self.names.len()
    }

    /// Makes a name acceptable, with no value yet.
    pub fn mention(&mut self, name: &'a [u8]) {
        self.names.push((name, None));
    }

    pub fn declare(&mut self, name: &'a [u8]) -> u32 {
        self.names.push((name, Some(self.slots)));
        self.slots += 1;
        self.slots - 1
    }

    pub fn knows(&self, name: &[u8]) -> bool {
        self.names.iter().rev().any(|(known, _)| *known == name)
    }

    pub fn slot(&self, name: &[u8]) -> Option<u32> {
        self.names.iter().rev().filter(|(known, _)| *known == name).find_map(|(_, slot)| *slot)
    }

    /// Takes the values from the names since `mark`, which uncovers outer variables of the same names.
    pub fn unbind(&mut self, mark: usize) {
        self.names[mark..].iter_mut().for_each(|(_, slot)| *slot = None);
    }

    pub fn forget(&mut self, mark: usize) {
        self.names.truncate(mark);
    }
}

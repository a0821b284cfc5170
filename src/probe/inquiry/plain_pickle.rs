//! Checks a pickle before it is loaded, and writes out each object that it refers to twice.
//!
//! The crate that loads it runs nothing, but it follows any depth and any number of references. It
//! also fails on the second use of a shared container, and PyTorch shares the frames of its stacks.

use std::collections::HashMap;
use std::ops::Range;

const MOST_DEPTH: usize = 16;
/// A full dump of 2,000 entries with stacks of 100 frames has 1.5 million.
const MOST_VALUES: usize = 4_000_000;
const MOST_BYTES: usize = 128 << 20;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unfit {
    #[error("it is cut short, or no pickle")]
    Malformed,
    #[error("it holds more than plain data (opcode {0:#04x})")]
    Opcode(u8),
    #[error("it is nested more than {MOST_DEPTH} deep")]
    TooDeep,
    #[error("it would expand to more than {MOST_VALUES} values, or 128 MiB")]
    TooLarge,
}

#[derive(Default)]
struct Object {
    depth: usize,
    values: usize,
    /// Where it is made in the plain pickle.
    bytes: Range<usize>,
    /// It has been copied, so it may not grow afterwards.
    is_shared: bool,
}

#[derive(Default)]
struct Walk<'a> {
    rest: &'a [u8],
    plain: Vec<u8>,
    objects: Vec<Object>,
    /// Indexes into `objects`, each with the place at which this use of it starts.
    stack: Vec<(usize, usize)>,
    /// The height of the stack at each mark, and the mark's place.
    marks: Vec<(usize, usize)>,
    memo: HashMap<usize, usize>,
}

/// The same data, with no reference in it.
pub fn without_references(pickle: &[u8]) -> Result<Vec<u8>, Unfit> {
    let mut walk = Walk {
        rest: pickle,
        ..Walk::default()
    };
    loop {
        // The opcodes are those of Python's `pickletools`.
        match walk.bytes(1)?[0] {
            // PROTO and FRAME.
            0x80 => drop(walk.bytes(1)?),
            0x95 => drop(walk.bytes(8)?),
            // BINPUT, LONG_BINPUT, MEMOIZE, BINGET and LONG_BINGET.
            b'q' => walk.number(1).and_then(|key| walk.put(key))?,
            b'r' => walk.number(4).and_then(|key| walk.put(key))?,
            0x94 => walk.put(walk.memo.len())?,
            b'h' => walk.number(1).and_then(|key| walk.get(key))?,
            b'j' => walk.number(4).and_then(|key| walk.get(key))?,
            b'.' => {
                walk.plain.push(b'.');
                return Ok(walk.plain);
            }
            opcode => walk.copy(opcode)?,
        }
        if walk.plain.len() > MOST_BYTES || walk.objects.len() + walk.stack.len() > MOST_VALUES {
            return Err(Unfit::TooLarge);
        }
    }
}

impl<'a> Walk<'a> {
    fn copy(&mut self, opcode: u8) -> Result<(), Unfit> {
        let start = self.plain.len();
        self.plain.push(opcode);
        match opcode {
            b'(' => self.marks.push((self.stack.len(), start)),
            // None, booleans, and empty containers.
            b'N' | 0x88 | 0x89 | b'}' | b']' | b')' => self.push(start, 0)?,
            // Numbers of a fixed size, and then numbers and strings that state theirs.
            b'K' => self.push(start, 1)?,
            b'M' => self.push(start, 2)?,
            b'J' => self.push(start, 4)?,
            b'G' => self.push(start, 8)?,
            0x8a | 0x8c => self.push_counted(start, 1)?,
            b'X' => self.push_counted(start, 4)?,
            // APPEND, SETITEM, APPENDS and SETITEMS.
            b'a' => self.pop(1).and_then(|(items, _)| self.fill(&items))?,
            b's' => self.pop(2).and_then(|(items, _)| self.fill(&items))?,
            b'e' | b'u' => self.pop_marked().and_then(|(items, _)| self.fill(&items))?,
            // TUPLE1 to TUPLE3, and TUPLE.
            0x85..=0x87 | b't' => {
                let (items, start) = match opcode {
                    b't' => self.pop_marked()?,
                    _ => self.pop(usize::from(opcode - 0x84))?,
                };
                self.push(start, 0)?;
                self.fill(&items)?;
            }
            other => return Err(Unfit::Opcode(other)),
        }
        Ok(())
    }

    fn bytes(&mut self, count: usize) -> Result<&'a [u8], Unfit> {
        self.rest.split_off(..count).ok_or(Unfit::Malformed)
    }

    fn number(&mut self, size: usize) -> Result<usize, Unfit> {
        Ok(little_endian(self.bytes(size)?))
    }

    /// An object whose length comes first, in so many bytes.
    fn push_counted(&mut self, start: usize, size: usize) -> Result<(), Unfit> {
        let length = little_endian(self.rest.get(..size).ok_or(Unfit::Malformed)?);
        self.push(start, size + length)
    }

    fn push(&mut self, start: usize, length: usize) -> Result<(), Unfit> {
        let bytes = self.bytes(length)?;
        self.plain.extend(bytes);
        self.stack.push((self.objects.len(), start));
        self.objects.push(Object {
            values: 1,
            bytes: start..self.plain.len(),
            ..Object::default()
        });
        Ok(())
    }

    fn put(&mut self, key: usize) -> Result<(), Unfit> {
        let (top, _) = self.stack.last().ok_or(Unfit::Malformed)?;
        self.memo.insert(key, *top);
        Ok(())
    }

    fn get(&mut self, key: usize) -> Result<(), Unfit> {
        let index = *self.memo.get(&key).ok_or(Unfit::Malformed)?;
        let object = &mut self.objects[index];
        object.is_shared = true;
        self.stack.push((index, self.plain.len()));
        self.plain.extend_from_within(object.bytes.clone());
        Ok(())
    }

    /// The objects, and the place at which the first starts. None may lie under a mark.
    fn pop(&mut self, count: usize) -> Result<(Vec<usize>, usize), Unfit> {
        let floor = self.marks.last().map_or(0, |(height, _)| *height);
        let height = self
            .stack
            .len()
            .checked_sub(count)
            .filter(|it| *it >= floor);
        let popped = self.stack.split_off(height.ok_or(Unfit::Malformed)?);
        let start = popped.first().map_or(0, |(_, start)| *start);
        Ok((popped.into_iter().map(|(index, _)| index).collect(), start))
    }

    fn pop_marked(&mut self) -> Result<(Vec<usize>, usize), Unfit> {
        let (height, start) = self.marks.pop().ok_or(Unfit::Malformed)?;
        let (items, _) = self.pop(self.stack.len() - height)?;
        Ok((items, start))
    }

    /// Puts these into the container on top of the stack.
    fn fill(&mut self, items: &[usize]) -> Result<(), Unfit> {
        let floor = self.marks.last().map_or(0, |(height, _)| *height);
        let (top, _) = *self.stack[floor..].last().ok_or(Unfit::Malformed)?;
        let items = items.iter().map(|index| &self.objects[*index]);
        let depth = items.clone().map(|it| it.depth + 1).max().unwrap_or(0);
        let values: usize = items.map(|it| it.values).sum();
        let container = &mut self.objects[top];
        container.depth = container.depth.max(depth);
        container.values += values;
        container.bytes.end = self.plain.len();
        if container.is_shared || container.depth > MOST_DEPTH {
            return Err(Unfit::TooDeep);
        }
        if container.values > MOST_VALUES {
            return Err(Unfit::TooLarge);
        }
        Ok(())
    }
}

fn little_endian(bytes: &[u8]) -> usize {
    bytes
        .iter()
        .rev()
        .fold(0, |sum, byte| sum << 8 | usize::from(*byte))
}

#[cfg(test)]
mod tests {
    use super::{Unfit, without_references};

    fn check(pickle: &[u8]) -> Result<(), Unfit> {
        without_references(pickle).map(drop)
    }

    #[test]
    fn a_shared_container_is_loaded_at_each_of_its_uses() {
        let pickle = b"\x80\x02](X\x01\x00\x00\x00aq\x00]q\x01h\x00a\x86q\x02h\x02h\x02e.";
        let plain = without_references(pickle).unwrap();
        let loaded: Vec<(String, Vec<String>)> =
            serde_pickle::from_slice(&plain, serde_pickle::DeOptions::new()).unwrap();
        assert_eq!(loaded, vec![("a".into(), vec!["a".into()]); 3]);
    }

    #[test]
    fn plain_data_passes() {
        assert_eq!(
            check(b"\x80\x02}q\x00(X\x01\x00\x00\x00aq\x01]q\x02(K\x01h\x01eu."),
            Ok(())
        );
    }

    #[test]
    fn a_pickle_that_imports_is_refused() {
        assert_eq!(
            check(b"cos\nsystem\n(S'true'\ntR."),
            Err(Unfit::Opcode(b'c'))
        );
    }

    #[test]
    fn deep_nesting_and_cycles_are_refused() {
        let deep = ["]".repeat(100_000), "a".repeat(99_999), ".".into()].concat();
        assert_eq!(check(deep.as_bytes()), Err(Unfit::TooDeep));
        assert_eq!(check(b"]q\x00h\x00a."), Err(Unfit::TooDeep));
    }

    #[test]
    fn a_small_pickle_that_expands_is_refused() {
        let mut bomb = b"]q\x00".to_vec();
        for level in 1..10 {
            bomb.extend([b']', b'q', level, b'(']);
            bomb.extend([b'h', level - 1].repeat(10));
            bomb.push(b'e');
        }
        bomb.push(b'.');
        assert_eq!(check(&bomb), Err(Unfit::TooLarge));
    }

    #[test]
    fn every_cut_of_a_pickle_is_refused() {
        let whole = b"\x80\x02}q\x00(X\x01\x00\x00\x00aM\x01\x02u.";
        for length in 0..whole.len() {
            assert_eq!(check(&whole[..length]), Err(Unfit::Malformed));
        }
    }
}

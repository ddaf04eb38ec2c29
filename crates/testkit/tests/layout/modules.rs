//! Reads a crate's source into its modules, with the names that each defines, imports and mentions.
//!
//! Code under `#[cfg(test)]` is left out. Methods are not followed, since that would take the compiler's types.

use std::collections::{BTreeMap, BTreeSet};

use proc_macro2::{TokenStream, TokenTree};
use syn::visit::{self, Visit};
use syn::{Attribute, Item, UseTree};

/// The segments of a path. A module's own path starts below the crate's root, so the root's is empty.
pub type Path = Vec<String>;

#[derive(Default)]
pub struct Module {
    defined: BTreeSet<String>,
    imported: BTreeMap<String, Path>,
    globs: Vec<Path>,
    /// Every path in its code. A re-export alone is no mention.
    pub mentions: BTreeSet<Path>,
    pub strings: BTreeSet<String>,
}

#[derive(Default)]
pub struct Crate {
    pub modules: BTreeMap<Path, Module>,
}

enum Target {
    Module(Path),
    ItemIn(Path),
}

fn child(parent: &[String], name: impl ToString) -> Path {
    [parent, &[name.to_string()]].concat()
}

fn is_test(attributes: &[Attribute]) -> bool {
    let says_test = |attribute: &Attribute| attribute.parse_args::<syn::Ident>().is_ok_and(|word| word == "test");
    attributes.iter().any(|attribute| attribute.path().is_ident("cfg") && says_test(attribute))
}

fn name_of(item: &Item) -> Option<&syn::Ident> {
    match item {
        Item::Const(item) => Some(&item.ident),
        Item::Enum(item) => Some(&item.ident),
        Item::Fn(item) => Some(&item.sig.ident),
        Item::Macro(item) => item.ident.as_ref(),
        Item::Static(item) => Some(&item.ident),
        Item::Struct(item) => Some(&item.ident),
        Item::Trait(item) => Some(&item.ident),
        Item::Type(item) => Some(&item.ident),
        Item::Union(item) => Some(&item.ident),
        _ => None,
    }
}

impl Crate {
    /// `source_of` gives the text of a module that has a file of its own.
    pub fn read(source_of: &dyn Fn(&[String]) -> String) -> Crate {
        let mut found = Crate::default();
        found.add_file(Path::new(), source_of);
        found
    }

    fn add_file(&mut self, path: Path, source_of: &dyn Fn(&[String]) -> String) {
        let file = syn::parse_file(&source_of(&path)).unwrap_or_else(|error| panic!("{path:?}: {error}"));
        self.add_items(path, &file.items, source_of);
    }

    fn add_items(&mut self, path: Path, items: &[Item], source_of: &dyn Fn(&[String]) -> String) {
        let mut module = Module::default();
        for item in items {
            match item {
                Item::Mod(inner) if is_test(&inner.attrs) => {}
                Item::Mod(inner) => match &inner.content {
                    Some((_, items)) => self.add_items(child(&path, &inner.ident), items, source_of),
                    None => self.add_file(child(&path, &inner.ident), source_of),
                },
                _ => {
                    module.defined.extend(name_of(item).map(ToString::to_string));
                    module.visit_item(item);
                }
            }
        }
        self.modules.insert(path, module);
    }

    /// The module that defines the item which `path` names in `user`, behind any re-exports.
    pub fn home_of(&self, user: &Path, path: &Path) -> Option<Path> {
        match self.resolve(user, path, false, &mut Vec::new())? {
            Target::ItemIn(home) => Some(home),
            Target::Module(_) => None,
        }
    }

    /// `None` for what another crate defines. `open` holds the look-ups under way, as globs can lead back to them.
    fn resolve(&self, user: &Path, path: &Path, wants_module: bool, open: &mut Vec<Path>) -> Option<Target> {
        let mut current = user.clone();
        for (index, segment) in path.iter().enumerate() {
            match segment.as_str() {
                "crate" => current.clear(),
                "self" => {}
                "super" => _ = current.pop(),
                name => match self.look_up(&current, name, wants_module || index + 1 < path.len(), open)? {
                    Target::Module(inner) => current = inner,
                    item => return Some(item),
                },
            }
        }
        Some(Target::Module(current))
    }

    /// A function and a module can share a name, so it matters which of the two is wanted.
    fn look_up(&self, place: &Path, name: &str, wants_module: bool, open: &mut Vec<Path>) -> Option<Target> {
        let module = &self.modules[place];
        let full = child(place, name);
        let inner = self.modules.contains_key(&full).then(|| Target::Module(full.clone()));
        if inner.is_some() && wants_module {
            return inner;
        } else if module.defined.contains(name) {
            return Some(Target::ItemIn(place.clone()));
        } else if open.contains(&full) {
            return inner;
        }
        open.push(full);
        let found = match module.imported.get(name) {
            Some(path) => self.resolve(place, path, wants_module, open),
            None => module.globs.iter().find_map(|glob| match self.resolve(place, glob, true, open)? {
                Target::Module(source) => self.look_up(&source, name, wants_module, open),
                Target::ItemIn(_) => None,
            }),
        };
        open.pop();
        found.or(inner)
    }
}

impl Module {
    fn import(&mut self, prefix: &[String], tree: &UseTree, is_private: bool) {
        let (name, path) = match tree {
            UseTree::Path(step) => return self.import(&child(prefix, &step.ident), &step.tree, is_private),
            UseTree::Group(group) => return group.items.iter().for_each(|tree| self.import(prefix, tree, is_private)),
            UseTree::Glob(_) => return self.globs.push(prefix.into()),
            UseTree::Name(own) if own.ident == "self" => (prefix[prefix.len() - 1].clone(), prefix.to_vec()),
            UseTree::Name(last) => (last.ident.to_string(), child(prefix, &last.ident)),
            UseTree::Rename(last) => (last.rename.to_string(), child(prefix, &last.ident)),
        };
        // A trait is imported for its methods, and need not be named again.
        if is_private {
            self.mentions.insert(path.clone());
        }
        self.imported.insert(name, path);
    }

    /// The arguments of a macro are only tokens.
    fn scan(&mut self, tokens: TokenStream) {
        let mut path = Path::new();
        let mut colons = 0;
        for token in tokens {
            if matches!(&token, TokenTree::Punct(mark) if mark.as_char() == ':') {
                colons += 1;
                continue;
            }
            if std::mem::take(&mut colons) != 2 {
                self.mentions.insert(std::mem::take(&mut path));
            }
            match token {
                TokenTree::Ident(word) => path.push(word.to_string()),
                TokenTree::Group(group) => self.scan(group.stream()),
                TokenTree::Literal(literal) => self.visit_lit(&syn::Lit::new(literal)),
                TokenTree::Punct(_) => {}
            }
        }
        self.mentions.insert(path);
    }
}

impl Visit<'_> for Module {
    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        if !is_test(&item.attrs) {
            self.import(&[], &item.tree, matches!(item.vis, syn::Visibility::Inherited));
        }
    }

    fn visit_path(&mut self, path: &syn::Path) {
        self.mentions.insert(path.segments.iter().map(|segment| segment.ident.to_string()).collect());
        visit::visit_path(self, path);
    }

    fn visit_token_stream(&mut self, tokens: &TokenStream) {
        self.scan(tokens.clone());
    }

    fn visit_lit_str(&mut self, text: &syn::LitStr) {
        self.strings.insert(text.value());
    }
}

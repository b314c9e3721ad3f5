//! A query as it was written, before its names are looked up.

use hearth_schemes::formula::{Names, fold_name};

use crate::{Type, Value};

/// A query whose syntax is sound.
#[derive(Clone, Debug)]
pub struct Statement {
    pub(crate) text: String,
    pub(crate) is_distinct: bool,
    pub(crate) items: Vec<Item>,
    pub(crate) filter: Option<Syntax>,
    pub(crate) keys: Vec<Syntax>,
    pub(crate) having: Option<Syntax>,
    pub(crate) order: Vec<Sort<Syntax>>,
    pub(crate) offset: usize,
    pub(crate) limit: usize,
}

/// One column of the answer.
#[derive(Clone, Debug)]
pub struct Item {
    pub syntax: Syntax,
    pub alias: Option<String>,
    /// The expression, as it was typed.
    pub text: String,
}

/// One term of `ORDER BY`.
#[derive(Clone, Debug)]
pub struct Sort<Key> {
    pub key: Key,
    pub is_descending: bool,
    pub has_nulls_first: bool,
}

/// An expression, with the character at which it starts.
#[derive(Clone, Debug)]
pub struct Syntax {
    pub at: usize,
    pub form: Form,
}

#[derive(Clone, Debug)]
pub enum Form {
    Name(String),
    Literal(Value, Type),
    /// An operator or a function, by its name in lower case.
    Call(String, Vec<Syntax>),
    Aggregate(Box<Aggregate<Syntax>>),
}

/// A call of an aggregate function. `count(*)` has no arguments.
#[derive(Clone, Debug)]
pub struct Aggregate<Argument> {
    pub name: String,
    pub arguments: Vec<Argument>,
    pub is_distinct: bool,
    /// Whether a percentile counts from the top.
    pub is_descending: bool,
    pub filter: Option<Argument>,
}

impl Syntax {
    pub fn call(at: usize, name: &str, operands: impl Into<Vec<Self>>) -> Self {
        Self { at, form: Form::Call(name.into(), operands.into()) }
    }

    pub fn literal(at: usize, value: impl Into<Value>, of_type: Type) -> Self {
        Self { at, form: Form::Literal(value.into(), of_type) }
    }

    pub fn name(&self) -> Option<&str> {
        if let Form::Name(name) = &self.form { Some(name) } else { None }
    }

    /// The expression and all those within it, outermost first.
    pub fn parts(&self) -> Vec<&Self> {
        let mut parts = Vec::new();
        let mut pending = vec![self];
        while let Some(part) = pending.pop() {
            parts.push(part);
            match &part.form {
                Form::Call(_, operands) => pending.extend(operands.iter().rev()),
                Form::Aggregate(call) => {
                    pending.extend(call.arguments.iter().chain(&call.filter).rev())
                }
                Form::Name(_) | Form::Literal(..) => {}
            }
        }
        parts
    }

    pub fn aggregates(&self) -> impl Iterator<Item = &Self> {
        self.parts().into_iter().filter(|part| matches!(part.form, Form::Aggregate(_)))
    }
}

impl Item {
    pub fn is_called(&self, name: &str) -> bool {
        self.alias.as_ref().is_some_and(|alias| fold_name(alias) == fold_name(name))
    }
}

impl Statement {
    /// The query, as it was typed.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// The names of the columns that the query reads, each once.
    pub fn columns(&self) -> Vec<&str> {
        let mut names = Vec::new();
        for (_, name) in self.mentions() {
            if !names.contains(&name) {
                names.push(name);
            }
        }
        names
    }

    /// The columns that the query reads of a table that has these `names`. In `GROUP BY`, one of those
    /// hides an alias.
    pub fn columns_among(&self, names: &[impl AsRef<str>]) -> Vec<&str> {
        let names = Names::new(names);
        let mut columns = self.columns();
        for key in self.keys.iter().filter_map(Syntax::name) {
            if names.has(key) && !columns.contains(&key) {
                columns.push(key);
            }
        }
        columns
    }

    /// Each name that must be a column's, with its character. In `WHERE` and within an aggregate all
    /// are. Elsewhere a name may be that of an earlier item.
    pub(crate) fn mentions(&self) -> Vec<(usize, &str)> {
        let mut mentions = Vec::new();
        for (expression, earlier) in self.expressions() {
            let is_alias = |name| earlier.iter().any(|item| item.is_called(name));
            let free =
                expression.parts().into_iter().filter(|part| !part.name().is_some_and(is_alias));
            let parts = free.chain(expression.aggregates().flat_map(Syntax::parts));
            mentions.extend(parts.filter_map(|part| Some((part.at, part.name()?))));
        }
        mentions
    }

    /// What to add to the refusal of an unknown name at character `at`, if it may have been meant for text.
    pub(crate) fn hint(&self, at: usize) -> &'static str {
        let is_compared = self.expressions().flat_map(|(syntax, _)| syntax.parts()).any(|part| {
            let Form::Call(name, operands) = &part.form else { return false };
            ["=", "<>", "in", "like", "ilike"].contains(&&name[..])
                && operands.iter().skip(1).any(|x| x.at == at)
        });
        if is_compared { "; if it is text, put it in single quotes" } else { "" }
    }

    /// Each clause's expressions, with the items whose aliases they may use.
    pub(crate) fn expressions(&self) -> impl Iterator<Item = (&Syntax, &[Item])> {
        let items = self.items.iter().enumerate();
        let order = self.order.iter().map(|sort| &sort.key);
        let later = self.keys.iter().chain(&self.having).chain(order);
        items
            .map(|(index, item)| (&item.syntax, &self.items[..index]))
            .chain(self.filter.iter().map(|filter| (filter, &[][..])))
            .chain(later.map(|expression| (expression, &self.items[..])))
    }
}

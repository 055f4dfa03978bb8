//! Read-only SQL over tables.
//!
//! The tables that a statement names are copied into a temporary SQLite database, and the statement
//! runs under an authorizer that admits only reading. [`Job::load_query`](crate::Job::load_query)
//! copies those of a job.

mod load;
mod result;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use rusqlite::config::DbConfig;
use rusqlite::hooks::{AuthAction, AuthContext, Authorization};
use rusqlite::{Connection, ErrorCode, Statement};

pub use self::result::QueryResult;
use crate::base::error::PathContext;
use crate::base::{Error, Result};
use crate::table::TableFamily;

/// An empty name creates a temporary database, which reaches a file only if it exceeds its cache.
/// SQLite looks up an unqualified table name in the order of attachment.
const SETUP_SQL: &str = "ATTACH '' AS csv; ATTACH '' AS db; PRAGMA main.cache_size = -262144;
    PRAGMA csv.cache_size = -262144; PRAGMA db.cache_size = -262144";

/// Selects each column of each table. A table that another of its name hides is qualified.
const SCHEMA_SQL: &str = "
    WITH tables AS (
        SELECT seq, list.schema, list.name,
               min(seq) OVER (PARTITION BY lower(list.name)) AS first_seq
        FROM pragma_table_list AS list JOIN pragma_database_list AS file ON file.name = list.schema
        WHERE list.name NOT LIKE 'sqlite%')
    SELECT iif(seq = first_seq, '', tables.schema || '.') || tables.name AS table_name,
           info.name AS column_name, info.type
    FROM tables, pragma_table_info(tables.name, tables.schema) AS info
    ORDER BY seq, tables.name, cid";

/// The number of SQLite's instructions between two checks for an interruption.
const INTERRUPT_INTERVAL: i32 = 100_000;

const READ_ONLY_MESSAGE: &str = "queries are read-only: only SELECT, WITH and VALUES can run";

/// A statement, and the tables that have been loaded for it.
#[derive(Debug)]
pub struct Query {
    /// The path that errors name.
    input_path: PathBuf,
    connection: Connection,
    /// `None` for a query of the schema, which needs every table and no row.
    sql: Option<String>,
    /// The words of `sql` in lower case. They include the name of every table that it reads.
    words: BTreeSet<String>,
    /// The name of each table that was offered, whether or not it was loaded.
    table_names: BTreeSet<(TableFamily, String)>,
    interrupt_flag: Arc<AtomicBool>,
}

impl Query {
    /// Creates a query that runs the statement `sql` over the input at `input_path`.
    pub fn new(input_path: &Path, sql: &str) -> Result<Self> {
        let mut query = Self::new_schema(input_path)?;
        let words = sql.split(|character: char| !character.is_alphanumeric() && character != '_');
        query.words = words.map(str::to_lowercase).collect();
        query.sql = Some(sql.into());
        Ok(query)
    }

    /// Creates a query whose result has a row for each column of each table: `table_name`,
    /// `column_name` and `type`.
    pub fn new_schema(input_path: &Path) -> Result<Self> {
        Ok(Self {
            input_path: input_path.into(),
            connection: open_database().with_path(input_path)?,
            sql: None,
            words: BTreeSet::new(),
            table_names: BTreeSet::new(),
            interrupt_flag: Arc::default(),
        })
    }

    /// Makes the query fail soon after another thread sets `flag`.
    pub fn set_interrupt_flag(&mut self, flag: Arc<AtomicBool>) {
        self.interrupt_flag = flag.clone();
        let is_interrupted = Some(move || flag.load(Ordering::Relaxed));
        self.connection.progress_handler(INTERRUPT_INTERVAL, is_interrupted);
    }

    /// Runs the statement over the loaded tables.
    pub fn run(&self) -> Result<QueryResult> {
        let result = match &self.sql {
            Some(sql) => self.with_statement(sql, QueryResult::from_statement),
            None => self.read_schema(),
        };
        result.map_err(|error| self.explain_error(&error))
    }

    pub(crate) fn is_interrupted(&self) -> bool {
        self.interrupt_flag.load(Ordering::Relaxed)
    }

    pub(crate) fn needs_rows(&self) -> bool {
        self.sql.is_some()
    }

    /// Whether the query may read a table called `name`.
    pub(crate) fn names_table(&self, name: &str) -> bool {
        self.sql.is_none() || self.words.contains(&name.to_lowercase())
    }

    /// Records that an input has the table `name`, and returns whether it must be loaded.
    pub(crate) fn offer_table(&mut self, family: TableFamily, name: &str) -> bool {
        self.table_names.insert((family, name.into()));
        self.names_table(name)
    }

    /// Whether the statement reads a table that has not been loaded. Fails if it is invalid for
    /// another reason.
    pub(crate) fn needs_more_tables(&self) -> Result<bool> {
        let Some(sql) = &self.sql else { return Ok(true) };
        match self.with_statement(sql, |_| Ok(())) {
            Ok(()) => Ok(false),
            Err(error) if is_missing_table(&error) => Ok(true),
            Err(error) => Err(self.explain_error(&error)),
        }
    }

    /// Prepares `sql` and calls `use_statement` with it, while only reading is authorized.
    fn with_statement<T>(
        &self,
        sql: &str,
        use_statement: impl FnOnce(Statement<'_>) -> rusqlite::Result<T>,
    ) -> rusqlite::Result<T> {
        self.connection.authorizer(Some(authorize_reading));
        let result = self.connection.prepare(sql).and_then(|statement| {
            // `VACUUM` is prepared without authorization, and a comment is no statement.
            if statement.column_count() == 0 || !statement.readonly() {
                return Err(rusqlite::Error::InvalidQuery);
            }
            use_statement(statement)
        });
        self.connection.authorizer(None::<fn(AuthContext<'_>) -> Authorization>);
        result
    }

    fn read_schema(&self) -> rusqlite::Result<QueryResult> {
        QueryResult::from_statement(self.connection.prepare(SCHEMA_SQL)?)
    }

    fn explain_error(&self, error: &rusqlite::Error) -> Error {
        let cause = match error {
            rusqlite::Error::SqlInputError { msg, .. } => msg.clone(),
            _ => error.to_string(),
        };
        let is_write = *error == rusqlite::Error::InvalidQuery
            || error.sqlite_error_code() == Some(ErrorCode::AuthorizationForStatementDenied);
        let message = if is_write {
            READ_ONLY_MESSAGE.into()
        } else if is_missing_table(error) {
            let names: Vec<_> = self.table_names.iter().map(|(_, name)| name.as_str()).collect();
            format!("{cause}; the tables are {}", names.join(", "))
        } else if cause.starts_with("no such column") {
            format!("{cause}{}", self.describe_named_tables())
        } else {
            cause
        };
        Error::new(&self.input_path, format!("SQL: {message}"))
    }

    /// Lists the columns of each table that the statement names.
    fn describe_named_tables(&self) -> String {
        let mut text = String::new();
        for (family, name) in self.table_names.iter().filter(|(_, name)| self.names_table(name)) {
            let columns = self.list_columns(*family, name).unwrap_or_default();
            text += &format!("; the columns of {name} are {}", columns.join(", "));
        }
        text
    }
}

fn open_database() -> rusqlite::Result<Connection> {
    let connection = Connection::open("")?;
    // Otherwise a misspelled column in double quotes is a string.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_DQS_DML, false)?;
    connection.execute_batch(SETUP_SQL)?;
    Ok(connection)
}

fn authorize_reading(context: AuthContext<'_>) -> Authorization {
    match context.action {
        AuthAction::Function { function_name: "load_extension" | "fts3_tokenizer" } => {
            Authorization::Deny
        }
        AuthAction::Select
        | AuthAction::Read { .. }
        | AuthAction::Function { .. }
        | AuthAction::Recursive => Authorization::Allow,
        _ => Authorization::Deny,
    }
}

fn is_missing_table(error: &rusqlite::Error) -> bool {
    error.to_string().starts_with("no such table")
}

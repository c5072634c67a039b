//! Which sources this machine has no route to, found before anything is fetched or built.

use std::{collections::BTreeMap, path::Path};

use super::{
    Fetcher,
    registry::{self, apt, pypi},
};
use crate::{
    model::{Address, Diagnostic, Recipe, SourceOrigin},
    sys::{git::Git, http},
};

/// A program that a source is fetched with.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum SourceClient {
    Conda,
    Pip,
    Apt,
    Git,
}

impl Fetcher {
    /// One error for each client that this machine lacks, and that `recipes` cannot do without.
    pub fn missing_clients<'a>(
        &self,
        recipes: impl IntoIterator<Item = &'a Recipe>,
    ) -> Vec<Diagnostic> {
        let mut obstacles = BTreeMap::new();
        let mut blocked = BTreeMap::<_, Vec<_>>::new();
        for recipe in recipes.into_iter().filter(|_| !self.offline) {
            for source in &recipe.sources {
                let clients = self.clients(&source.origin);
                let mut is_missing = |client: &SourceClient| {
                    obstacles.entry(*client).or_insert_with(|| self.obstacle(*client)).is_some()
                };
                if let Some(first) = clients.first()
                    && !self.is_cached(source)
                    && clients.iter().all(&mut is_missing)
                {
                    blocked.entry(*first).or_default().push(recipe.name.as_str());
                }
            }
        }
        let problem = |(client, mut names): (_, Vec<_>)| {
            let cause: Diagnostic = obstacles.remove(&client)??;
            names.dedup();
            let message = format!("cannot fetch the sources of {}: {cause}", names.join(", "));
            Some(Diagnostic { message, ..cause })
        };
        blocked.into_iter().filter_map(problem).collect()
    }

    /// The clients of which `origin` needs one. None if it has a route that needs no client.
    fn clients(&self, origin: &SourceOrigin) -> Vec<SourceClient> {
        let download = match origin {
            SourceOrigin::Local { .. } => return Vec::new(),
            SourceOrigin::Git { .. } => return vec![SourceClient::Git],
            SourceOrigin::Download(download) => download,
        };
        let settings = &self.settings;
        // A mirror on a file system can be asked at once, and one on a server is trusted to have it.
        let may_have = |mirror: &Address| {
            let file = |dir: &Path| dir.join(format!("sha256/{}", download.sha256));
            http::file_path(mirror.public()).is_none_or(|dir| file(&dir).exists())
        };
        if !download.urls.is_empty()
            || download.conda.is_some() && settings.conda_channel.is_some()
            || download.debian.is_some() && settings.debian_mirror.is_some()
            || settings.mirrors.iter().any(may_have)
        {
            return Vec::new();
        }
        let registries = [
            (&download.conda, SourceClient::Conda),
            (&download.pypi, SourceClient::Pip),
            (&download.debian, SourceClient::Apt),
        ];
        registries
            .into_iter()
            .filter_map(|(file, client)| file.as_ref().and(Some(client)))
            .collect()
    }

    fn obstacle(&self, client: SourceClient) -> Option<Diagnostic> {
        match client {
            SourceClient::Conda => registry::conda_program(&self.settings).err(),
            SourceClient::Pip => pypi::pip().err(),
            SourceClient::Apt => apt::archive(&self.settings).err(),
            SourceClient::Git => Git::require().err().map(|error| Diagnostic::from_error(&error)),
        }
    }
}

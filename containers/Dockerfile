# From the repository's root, after containers/wheelhouse.sh:
#   docker build -f containers/Dockerfile -t metaclean .
ARG BASE=python:3.11-slim-bookworm
FROM ${BASE}

RUN --mount=source=build/wheels,target=/opt/setup/wheels \
    --mount=source=containers/requirements.txt,target=/opt/setup/requirements.txt \
    --mount=source=containers/install.sh,target=/opt/setup/install.sh \
    sh /opt/setup/install.sh
COPY containers/entrypoint.sh /usr/local/bin/metaclean-entrypoint

ENV PYTHONNOUSERSITE=1 NIPYPE_NO_ET=1 METACLEAN_REQUIRE_BOUND_OUTPUT=1
ENTRYPOINT ["sh", "/usr/local/bin/metaclean-entrypoint"]
CMD ["--help"]

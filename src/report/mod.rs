//! Reports: Markdown, HTML, DOCX and MkDocs pages, all made from result files.

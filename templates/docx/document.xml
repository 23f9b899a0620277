<?xml version="1.0" encoding="UTF-8" standalone="yes"?>
<w:document xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main" xmlns:r="http://schemas.openxmlformats.org/officeDocument/2006/relationships">
  <w:body>
    <w:p><w:pPr><w:pStyle w:val="Title"/></w:pPr><w:r><w:t>Title</w:t></w:r></w:p>
    <w:p><w:pPr><w:pStyle w:val="BodyText"/></w:pPr><w:r><w:t>Reports take their styles, page size, margins, header and footer from this file. Its text is ignored.</w:t></w:r></w:p>
    <w:p><w:pPr><w:pStyle w:val="BlockText"/></w:pPr><w:r><w:t>Block Text: the mode and the outcome</w:t></w:r></w:p>
    <w:p><w:pPr><w:pStyle w:val="Heading1"/></w:pPr><w:r><w:t>Heading 1</w:t></w:r></w:p>
    <w:p><w:pPr><w:pStyle w:val="Heading2"/></w:pPr><w:r><w:t>Heading 2</w:t></w:r></w:p>
    <w:p><w:pPr><w:pStyle w:val="Compact"/></w:pPr><w:r><w:t>Compact: lists</w:t></w:r></w:p>
    <w:p><w:pPr><w:pStyle w:val="TableText"/></w:pPr><w:r><w:t>Table Text, Table Heading and Table Form: cells, in the table style named Table</w:t></w:r></w:p>
    <w:p><w:pPr><w:pStyle w:val="SourceCode"/></w:pPr><w:r><w:t>Source Code: messages, frames and output</w:t></w:r></w:p>
    <w:p>
      <w:r><w:rPr><w:rStyle w:val="VerdictPass"/></w:rPr><w:t xml:space="preserve">Verdict Pass </w:t></w:r>
      <w:r><w:rPr><w:rStyle w:val="VerdictFail"/></w:rPr><w:t xml:space="preserve">Verdict Fail </w:t></w:r>
      <w:r><w:rPr><w:rStyle w:val="VerdictError"/></w:rPr><w:t xml:space="preserve">Verdict Error </w:t></w:r>
      <w:r><w:rPr><w:rStyle w:val="VerdictSkip"/></w:rPr><w:t xml:space="preserve">Verdict Skip </w:t></w:r>
    </w:p>
    <w:sectPr>
      <w:footerReference w:type="default" r:id="rId2"/>
      <w:pgSz w:w="11906" w:h="16838"/>
      <w:pgMar w:top="1134" w:right="1020" w:bottom="1247" w:left="1020" w:header="567" w:footer="567" w:gutter="0"/>
    </w:sectPr>
  </w:body>
</w:document>

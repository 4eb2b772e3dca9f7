<?xml version="1.0" encoding="UTF-8"?>
<!-- Holds the repository's Java to Google's style. It builds nothing. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>flinkup</groupId>
  <artifactId>lint</artifactId>
  <version>0</version>
  <build>
    <directory>../target/checkstyle</directory>
    <plugins>
      <plugin>
        <artifactId>maven-checkstyle-plugin</artifactId>
        <version>3.6.0</version>
        <configuration>
          <configLocation>google_checks.xml</configLocation>
          <violationSeverity>warning</violationSeverity>
          <consoleOutput>true</consoleOutput>
          <inputEncoding>UTF-8</inputEncoding>
          <sourceDirectories>
            <directory>../lab/java</directory>
            <directory>../probe</directory>
          </sourceDirectories>
        </configuration>
      </plugin>
    </plugins>
  </build>
</project>
